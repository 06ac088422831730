# Self-consistency: the commonest answer of eight replies.
include: word_problems.yaml
task: word_problems_vote
repeats: 8
generation_kwargs: {until: ["Question:"], max_gen_toks: 48, do_sample: true, temperature: 0.7}
filter_list:
  - name: vote
    filter:
      - {function: regex, regex_pattern: 'answer is (\d+)'}
      - {function: majority_vote}
      - {function: take_first}
