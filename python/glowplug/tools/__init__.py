"""The commands `suite`, `history`, `report` and `stress`. Nothing here is a stable interface."""
