"""Schedules and their alerts."""

from fastapi import APIRouter

router = APIRouter(prefix="/v1")
