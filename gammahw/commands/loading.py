"""Reading a design, and checking its keys against the datapath and the circuit that it names."""

from gammahw.arguments import checked
from gammahw.design import Design, DesignLike
from gammahw.design import load_design as read_design
from gammahw.design.analog import Analog
from gammahw.errors import InputError
from gammahw.studies.derive import datapath_type

_DEFAULT_CIRCUIT = Analog()


@checked
def load_design(source: DesignLike) -> Design:
    """A design, from wherever it is.

    Args:
        source: A TOML file, nested dictionaries, or a `Design`, which is returned as it is.

    Raises:
        InputError: It cannot be read, or has a key that is unknown, out of range, or of no use to
            its datapath or its circuit.
    """
    design = read_design(source)
    try:
        datapath_type(design)
        if design.analog != _DEFAULT_CIRCUIT:
            from gammahw.analog.topologies.registry import missing_circuit

            missing_circuit(design)
    except InputError as error:
        if design is source or design.origin is None:
            raise
        raise InputError(f"{source}: {error}") from None
    return design
