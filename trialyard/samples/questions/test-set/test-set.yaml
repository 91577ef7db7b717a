name: sample-questions
description: Short questions with one right answer. A model-written sample.
