"""Drafting cases, and auditing a test set."""

from fastapi import APIRouter

router = APIRouter(tags=["curation"])
