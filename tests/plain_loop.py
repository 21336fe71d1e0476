"""The three protocols as plain loops, one question at a time. They share no code with the circuits."""


def play(protocol, agents, rounds, memory, window, ask, contacts=(), probe_every=None):
    """`ask(kind, agent, step, memory, reports)` returns a message (label, anything), or None when invalid."""
    polls = []

    def recall(entries):
        return [entry for entry in entries[max(len(entries) - memory, 0) :] if entry]

    def stops(poll):
        polls.append({message and message[0] for message in poll})
        named = set().union(*polls[-window:])
        return window and len(polls) >= window and len(named) == 1 and None not in named

    memories = [[] for _ in range(agents)]
    if protocol == "pairwise":
        for step in range(len(contacts) + 1):
            if step:
                speaker, listener = contacts[step - 1]
                memories[listener].append(ask("message", speaker, step, recall(memories[speaker]), []))
            probed = step % (probe_every or agents) == 0 or step == len(contacts)
            if probed and stops([ask("probe", i, step, recall(memories[i]), []) for i in range(agents)]):
                return
        return
    for step in range(1, rounds + 1):
        reports = [ask("report", i, step, recall(memories[i]), []) for i in range(agents)]
        if protocol == "broadcast":
            others = [[r for j, r in enumerate(reports) if r and j != i] for i in range(agents)]
            poll = decisions = [ask("decision", i, step, recall(memories[i]), others[i]) for i in range(agents)]
        else:
            decision = ask("decision", agents, step, recall(memories[0]), [r for r in reports if r])
            poll, decisions = [*reports, decision], [decision] * agents
        for entries, decision in zip(memories, decisions, strict=True):
            entries.append(decision)
        if stops(poll):
            return
