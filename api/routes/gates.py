"""Comparing two jobs, baselines and gates."""

from fastapi import APIRouter

router = APIRouter(prefix="/v1")
