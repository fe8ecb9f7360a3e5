"""The learning circuit's deck, as `netlist` returns it."""

from dataclasses import dataclass

from gammahw.analog.learning.deck import learner_subcircuit
from gammahw.analog.learning.equations import Learner
from gammahw.analog.learning.setup import require_learning, set_up
from gammahw.analog.parts import Part
from gammahw.analog.sizing import size_circuit
from gammahw.commands.netlist import Netlist
from gammahw.design import Design
from gammahw.signals.stimulus import Stimulus
from gammahw.studies.derive import derive


@dataclass(frozen=True, eq=False, repr=False)
class LearningNetlist(Netlist):
    """The deck holds `learner`. `circuit`, the fixed memory at the starting μ, is not in it."""

    learner: Learner

    @property
    def subcircuit(self) -> str:
        return learner_subcircuit(self.learner)

    @property
    def parts(self) -> list[Part]:
        return []

    @property
    def flags(self) -> list[str]:
        return []


def learning_netlist(given: Design, stimulus: Stimulus, samples: int | None) -> LearningNetlist:
    require_learning(stimulus.design)
    design = derive(stimulus, formats=False).design
    if samples is not None:
        design = design.updated({"analog.learning.samples": samples})
    setup = set_up(design, stimulus)
    deck, inputs = setup.deck(), (*given.input_files(), *stimulus.design.input_files())
    filled = setup.filled(design)
    return LearningNetlist(
        filled, size_circuit(design), deck.text, deck.files, setup.notes, inputs, setup.learner
    )
