from helpers import keep


def wrong(x):
    return keep(x)
