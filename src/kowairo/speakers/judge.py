class Judge:
    def __init__(s,scorer,strangers): s.scorer=scorer
