def keep(x):
    return x.copy()
