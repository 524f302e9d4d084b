"""The demo's question.

The cache moves in whole blocks of 128 tokens, so the prompt is longer than one. The answer is in
the first block: decode gets it right only if what it received is right.
"""

PROMPT = (
    "Read this note and answer the question.\n\n"
    "The lighthouse on Gull Rock is kept by a woman named Marta. She lights the lamp at dusk and "
    "puts it out at dawn. Every morning she climbs the ninety steps to clean the glass, and every "
    "evening she writes the weather in a green book. A boat brings bread, oil and letters on "
    "Fridays, unless the sea is too rough. In winter the waves reach the lower windows, and the "
    "gulls shelter behind the boathouse. In summer, visitors row out from the harbour to see the "
    "great lens, and stay to watch the seals on the sand bar before the tide turns.\n\n"
    "What is the name of the woman who keeps the lighthouse?"
)
