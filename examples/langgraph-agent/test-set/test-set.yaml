name: bookshop
description: Model-written requests to a bookshop, graded on the database that the agent leaves behind.
environment:
  own_tools: [find_order, cancel_order, change_address]
