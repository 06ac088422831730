"""The task sweep's prompts when no file is given. They are model-written."""

EXAMPLES = {
    "The capital of {} is": {"Peru": "Lima", "Norway": "Oslo", "New Zealand": "Wellington"},
    "The main language of {} is": {"Peru": "Spanish", "Austria": "German", "Iraq": "Arabic"},
    "The currency of {} is the": {"Japan": "yen", "Austria": "euro", "South Africa": "rand"},
    "The continent of {} is": {"Norway": "Europe", "Ghana": "Africa", "Nepal": "Asia"},
}
COUNTRIES = [
    *("Argentina", "Bangladesh", "Burkina Faso", "Canada", "Costa Rica", "Denmark", "Egypt"),
    *("El Salvador", "Ethiopia", "France", "Hungary", "Indonesia", "Kazakhstan", "Kenya"),
    *("Madagascar", "Mexico", "Mongolia", "Papua New Guinea", "Poland", "Saudi Arabia"),
    *("Sierra Leone", "Sri Lanka", "Thailand", "Trinidad and Tobago", "Uruguay"),
]


def questions():
    """100 questions of four kinds, each after the three examples of its kind."""
    prompts = []
    for country in COUNTRIES:
        for question, answers in EXAMPLES.items():
            lines = [f"{question.format(subject)} {answer}." for subject, answer in answers.items()]
            prompts.append("\n".join([*lines, question.format(country)]))
    return prompts
