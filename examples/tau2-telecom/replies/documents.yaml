# The replies cite these files by line, so they fit only these versions (SHA-256, with Unix line endings).
main_policy.md: 95943844a0cf11fdf0e2842b483b81d9f9338aa53235712ed131db075d086ed7
tech_support_manual.md: 015a3ee49ec8c199c5e1a059c922081937b92cf3a5ea74fedbc4357816f389ba
