"""Model calls: their messages, their journal and the budgets that pay for them."""
