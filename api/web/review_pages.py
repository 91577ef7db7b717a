"""The pages of the review loop."""

from fastapi import APIRouter

router = APIRouter()
