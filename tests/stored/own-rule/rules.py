def instar(patches, activity, weight):
    winners = activity.relu()
    return winners.T @ patches - winners.sum(0)[:, None] * weight
