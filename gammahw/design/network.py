"""The `[network]` table."""

from gammahw.design.table import Table


class Network(Table):
    """An MSDNN or a gamma net."""

    def signal_names(self) -> tuple[str, ...]:
        """The signals of this network's datapath, which `[formats]` may name."""
        return ()
