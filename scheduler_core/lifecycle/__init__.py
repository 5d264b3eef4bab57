"""Machine states, and the step that follows from what a provider reports."""
