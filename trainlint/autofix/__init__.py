"""Run the codemods that rules ask for, turn their changes into edits, and write those to files."""
