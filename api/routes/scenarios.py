"""Proofs and levels of a test set's cases."""

from fastapi import APIRouter

router = APIRouter(tags=["scenarios"])
