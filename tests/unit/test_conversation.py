from orchestrator.calls.messages import Attachment, Message, Reply, Request, Tool, Usage
from workers.gateway.conversation import Conversation

QUESTION = Message(role="user", content="é" * 1000)
ANSWER = Message(role="assistant", content="Yes.")
FOLLOW_UP = Message(role="user", content="Sure?")


def after_one_call(usage):
    conversation = Conversation()
    first = conversation.prepare(Request(messages=(QUESTION,)))
    conversation.answered(first, 7, Reply(message=ANSWER, usage=usage))
    return conversation, first


def test_a_first_request_is_bounded_by_its_bytes():
    assert 2000 < after_one_call(None)[1].input_bound < 2200


def test_a_continued_request_is_bounded_by_the_reported_tokens_and_hidden_reasoning():
    conversation, _ = after_one_call(Usage(input=100, cache_read=200, output=500))
    second = conversation.prepare(Request(messages=(QUESTION, ANSWER, FOLLOW_UP)))
    assert 800 < second.input_bound < 900
    assert (second.base_id, second.kept, second.head) == (7, 2, None)


def test_other_tools_or_no_usage_fall_back_on_the_bytes():
    messages, tools = (QUESTION, ANSWER, FOLLOW_UP), (Tool(name="t", parameters={}),)
    assert (
        after_one_call(Usage(input=1))[0].prepare(Request(messages=messages, tools=tools)).input_bound > 3000
    )
    assert after_one_call(None)[0].prepare(Request(messages=messages)).input_bound > 2000


def test_a_request_has_one_hash_however_it_was_reached_and_repeats_are_counted():
    conversation, first = after_one_call(None)
    longer = Request(messages=(QUESTION, ANSWER, FOLLOW_UP))
    assert conversation.prepare(longer).hash == Conversation().prepare(longer).hash != first.hash
    again = conversation.prepare(first.request)
    assert (again.hash, again.occurrence) == (first.hash, 1)


def test_the_hashes_that_recordings_hold_never_change():
    assert after_one_call(None)[1].hash == "4fd0b7a22a011fe813e24be2be8392db13b549585ffc56331a888c48fffaddb7"


def test_embedding_a_text_is_another_request_than_asking_it():
    conversation, first = after_one_call(Usage(input=1))
    embedding = conversation.prepare(Request(messages=(QUESTION,), embed=True))
    assert embedding.hash != first.hash
    assert (embedding.head, embedding.input_bound) == ('{"embed":true}', first.input_bound)


def with_files(*hashes, name="a.png"):
    files = tuple(
        Attachment(name=name, media_type="image/png", hash=h, tokens=5000, data=b"PIXELS") for h in hashes
    )
    return Conversation().prepare(Request(messages=(QUESTION.model_copy(update={"attachments": files}),)))


def test_attachments_count_in_the_hash_by_content_and_order():
    assert len({with_files(*hashes).hash for hashes in ("", "a", "b", "ab", "ba")}) == 5
    assert with_files("a").hash == with_files("a", name="renamed.png").hash


def test_attachments_count_in_the_bound_and_are_journalled_without_their_bytes():
    assert 10_000 < with_files("a", "b").input_bound - with_files().input_bound < 10_500
    assert "a.png" in with_files("a").added
    assert "PIXELS" not in with_files("a").added
