"""Running a build: asking the model, executing what it wrote, and keeping what holds."""
