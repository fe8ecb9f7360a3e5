"""The `[network.training]` and `[network.front_end]` tables."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from gammahw.design.filter import Mu
from gammahw.design.table import FilePath, Table
from gammahw.design.values import NonNegative, Number, Positive, Whole, Word
from gammahw.errors import InputError

MAX_EPOCHS = 100_000

Method = Literal["adam", "sgd", "lbfgs", "online"]
SmoothingRule = Literal["gradient", "printed"]
Fraction = Annotated[Number, Field(gt=0, le=0.5)]
Epochs = Annotated[Whole, Field(ge=0, le=MAX_EPOCHS)]


class Training(Table):
    """How `train` fits a network."""

    seed: Annotated[Whole, Field(ge=0)] = 1
    method: Annotated[Method, Word] | None = None
    epochs: Annotated[Epochs, Field(ge=1)] | None = None
    starts: Annotated[Whole, Field(ge=1, le=100)] | None = None
    """Runs from different weights and μ, of which the best on validation is kept."""
    rate: Positive | None = None
    batch: Annotated[Whole, Field(ge=1)] = 64
    decay: NonNegative | None = None
    """Pulls the weights towards zero."""
    smoothing: NonNegative = 0.0
    """The MSDNN paper's γ: each step also moves neighbouring weights in time together."""
    smoothing_rule: Annotated[SmoothingRule, Word] = "gradient"
    augment: bool | None = None
    """Show each labelled sequence warped, coloured and in noise, anew in every epoch."""
    normalize: bool = True
    learn_mu: bool = True
    mu_min: Mu = 2.0**-8
    mu_max: Mu = 1.0
    stop_after: Epochs | None = None
    """Stop when the validation loss has risen in this many epochs in a row; 0 never stops."""
    validation: Fraction = 0.1
    test: Fraction = 0.2
    """The fraction held out for the final score, where the data has no test set of its own."""
    quantized_epochs: Epochs = 0
    """Further epochs in which the weights and activations are rounded to their formats."""
    start: FilePath | None = None
    """A model to go on from, in place of random weights."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.mu_min > self.mu_max:
            raise InputError(f"mu_min = {self.mu_min} is above mu_max = {self.mu_max}")
        if self.smoothing and self.method in ("lbfgs", "online"):
            raise InputError(f'smoothing needs method = "adam" or "sgd", not "{self.method}"')
        return self


class FrontEnd(Table):
    """From a recording to `frames` frames of `bands` log-mel levels."""

    bands: Annotated[Whole, Field(ge=1, le=256)] = 16
    frames: Annotated[Whole, Field(ge=1, le=4096)] = 64
    window: Annotated[Number, Field(gt=0, le=1)] = 0.032
    """The length of one frame in seconds."""
    hop: Annotated[Number, Field(gt=0, le=10)] | None = None
    """Seconds between frames. Without it the frames are spread over the sound in each recording."""
    sample_rate: Positive | None = None
    """The bands reach half of this. The default is the lowest rate among the training files."""
