"""Candidate cases, the review queue and its labels."""

from fastapi import APIRouter

router = APIRouter(tags=["reviews"])
