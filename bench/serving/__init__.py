"""What serving costs beyond a model's steady time."""
