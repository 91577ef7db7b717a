"""How far a case can be trusted, and whether a suite tells a good agent from a poor one."""
