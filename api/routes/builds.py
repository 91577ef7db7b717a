"""Building a test set from a written policy."""

from fastapi import APIRouter

router = APIRouter(tags=["builds"])
