"""What labels say: their order, which of them are one label, and what their words mean."""

import re
import unicodedata

_TREATED = r"treat(ed|ment)?|program(me)?|intervention|experimental|participants?"
_UNTREATED = (
    r"controls?|comparison|placebo|usual care|business as usual|wait(ing)?[ -]?list"
    rf"|(un|no[nt]?[ -]?)({_TREATED})"
)
_ARM = r"( (group|arm|condition))?"
_ANSWERS = {"1": 1, "1.0": 1, "true": 1, "yes": 1, "y": 1}
_ANSWERS |= {"0": 0, "0.0": 0, "false": 0, "no": 0, "n": 0}
_NO_ANSWER = re.compile(
    r"\b(refus(ed?|al)|declined to|(do ?n.?t|do not|does ?n.?t|does not) know|dk|unknown|missing"
    r"|n/?a|niu|iap|inap(plicable)?|no (answer|response|data)|non-?response|skip(ped)?|blank"
    r"|prefer not|not (applicable|ascertained|answered|asked|available|in universe|known"
    r"|reported|stated))\b",
    re.IGNORECASE,
)


def natural(label: object) -> tuple[list[str | int], str]:
    """A sort key that ignores letter case, and puts "site 2" before "site 10"."""
    pieces = re.split(r"(\d+)", str(label))
    return [int(piece) if i % 2 else piece.casefold() for i, piece in enumerate(pieces)], str(label)


def folded(label: object) -> str:
    """A label without letter case, spaces or invisible characters, for telling if two are one."""
    text = unicodedata.normalize("NFKC", str(label)).casefold()
    words = "".join(filter(str.isprintable, " ".join(text.split()))).strip()
    return re.sub(r"(?<!\d) | (?!\d)", "", words)  # "1 12" is not "11 2"


def arm_of(label: object) -> int | None:
    """1 if a label plainly says treated, 0 if it plainly says untreated, and otherwise None."""
    text = " ".join(str(label).casefold().split())
    for arm, words in enumerate((_UNTREATED, _TREATED)):
        if re.fullmatch(f"({words}){_ARM}", text):
            return arm
    return _ANSWERS.get(text)


def arm_hinted(label: object) -> int | None:
    """`arm_of`, or else the arm that some word of a longer label suggests."""
    for arm, words in enumerate((_UNTREATED, _TREATED)):
        if re.search(rf"\b({words})\b", str(label), re.IGNORECASE):
            return arm
    return arm_of(label)


def is_no_answer(label: object) -> bool:
    """Whether a label says that there is no value, as "Refused" and "Don't know" do."""
    return bool(_NO_ANSWER.search(str(label)))


def only_no_answer(label: object) -> bool:
    """Whether a label says that and nothing more, so that it says nothing of a person."""
    return not any(map(str.isalnum, _NO_ANSWER.sub("", str(label))))
