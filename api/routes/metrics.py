"""Metrics, and the lifecycle of models."""

from fastapi import APIRouter

router = APIRouter()
