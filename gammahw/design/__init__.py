"""The design file as frozen, validated data."""

from gammahw.design.design import Design, adapts
from gammahw.design.storage import DesignLike, design_text, load_design, save_design

__all__ = ["Design", "DesignLike", "adapts", "design_text", "load_design", "save_design"]
