"""Choosing a model per step."""

from fastapi import APIRouter

router = APIRouter(prefix="/v1")
