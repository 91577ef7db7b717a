"""The providers, models and prices that workers publish."""
