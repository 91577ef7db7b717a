"""Dropping old transcripts, and erasing a case."""

from fastapi import APIRouter

router = APIRouter(tags=["retention"])
