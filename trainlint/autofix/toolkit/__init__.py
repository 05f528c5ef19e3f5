"""What codemods look at a file and edit it with. `editor` is the way in."""
