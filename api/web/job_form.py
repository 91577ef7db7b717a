"""The form that starts a job: a field for each common setting, and YAML for the rest of a job file."""

import io
from collections import Counter
from collections.abc import Iterable
from typing import Any, Self

from pydantic import BaseModel, JsonValue
from ruamel.yaml import YAML

from orchestrator.documents import YamlFile
from orchestrator.errors import BadInputError, Problem, validated
from orchestrator.jobs.spec import DEFAULT_BUDGET_USD, DEFAULT_CAP_USD, JobSpec
from orchestrator.pipelines.steps import DEFAULT, EMBEDDINGS
from orchestrator.providers.catalogue import TARGET
from orchestrator.providers.model_settings import ModelSettings

_OWN_FIELDS = ("test_set", "pipeline", "trials", "budget_usd")
_TWICE = "is also in the other settings; give it once"


class JobForm(BaseModel):
    """As it was typed, so that a refusal can hand it all back."""

    test_set: str = ""
    pipeline: str = ""
    model: str = ""
    trials: str = "1"
    budget_usd: str = ""
    more: str = ""
    priced: str = ""
    """The digest of the plan whose cost was shown."""
    key: str = ""
    """Makes one job of a form that is sent twice."""

    @classmethod
    def of(cls, spec: JobSpec) -> Self:
        models = {step: each.as_given() for step, each in spec.models.items()}
        usual = _usual_model(models)
        own = {step: each for step, each in models.items() if each != usual}
        # The default limits are left unsaid, since a model with no price refuses a cap that is stated.
        caps = spec.caps.model_copy(update={"usd": None}) if spec.caps.usd == DEFAULT_CAP_USD else spec.caps
        budget = None if spec.budget_usd == DEFAULT_BUDGET_USD else spec.budget_usd
        rest = spec.model_copy(update={"models": own, "caps": caps, "budget_usd": budget})
        written = rest.model_dump(mode="json", exclude_defaults=True)
        typed = {name: str(written.pop(name)) for name in _OWN_FIELDS if name in written}
        return cls(**typed, model=usual.model if usual else "", more=_as_yaml(written) if written else "")

    def spec(self) -> JobSpec:
        job = self._more()
        for name in _OWN_FIELDS:
            if typed := getattr(self, name).strip():
                if name in job:
                    raise BadInputError.at(_TWICE, field=name)
                job[name] = _whole_number(typed) if name == "trials" else typed
        if (model := self.model.strip()) and isinstance(models := job.setdefault("models", {}), dict):
            if DEFAULT in models:
                raise BadInputError.at(_TWICE, field=f"models.{DEFAULT}")
            models[DEFAULT] = model
        return validated(JobSpec, job)

    def place(self, problems: Iterable[Problem]) -> dict[str, list[str]]:
        """Their messages, by the field of the form that each is about."""
        placed: dict[str, list[str]] = {}
        for problem in problems:
            field = problem.field or ""
            is_default = f"{field}.".startswith(f"models.{DEFAULT}.") and self.model.strip()
            if problem.line:
                name, message = "more", f"line {problem.line}: {problem.message}"
            elif field in _OWN_FIELDS:
                name, message = field, problem.message
            elif field == "models" or is_default:
                name, message = "model", problem.message
            else:
                name, message = "more" if field and self.more.strip() else "", str(problem)
            placed.setdefault(name, []).append(message)
        return placed

    def _more(self) -> dict[str, JsonValue]:
        document = YamlFile("the other settings", self.more.encode(errors="replace"))
        if document.value is None:
            return {}
        if not isinstance(document.value, dict):
            raise BadInputError(document.problem("must be keys with values, as in a job file", None))
        return document.value


def _usual_model(models: dict[str, ModelSettings]) -> ModelSettings | None:
    """The one that can be written as a bare name for the most steps."""
    names = Counter(
        each.model
        for step, each in models.items()
        if step != EMBEDDINGS and each.provider != TARGET and each == ModelSettings(model=each.model)
    )
    return ModelSettings(model=names.most_common(1)[0][0]) if names else None


def _whole_number(typed: str) -> int | str:
    return int(typed) if typed.isdecimal() and len(typed) < 10 else typed


def _as_yaml(value: dict[str, Any]) -> str:
    writer, text = YAML(typ="safe", pure=True), io.StringIO()
    writer.default_flow_style = False
    writer.representer.sort_base_mapping_type_on_output = False
    # Folding a long line can change the spaces in it.
    writer.width = 1_000_000
    writer.dump(value, text)
    return text.getvalue()
