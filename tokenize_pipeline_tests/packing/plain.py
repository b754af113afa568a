"""The strategies again, as slow and plain as can be. A row is a list of pieces, and a piece a list of ids."""


def cut(ids, size):
    return [ids[start : start + size] for start in range(0, len(ids), size)]


def concat(documents, size):
    rows = [[]]
    for ids in documents:
        while ids:
            if sum(map(len, rows[-1])) == size:
                rows.append([])
            room = size - sum(map(len, rows[-1]))
            rows[-1].append(ids[:room])
            ids = ids[room:]
    return [row for row in rows if row]


def chunk(documents, size, stride):
    rows = []
    for ids in documents:
        for start in range(0, len(ids), stride):
            rows.append([ids[start : start + size]])
            if start + size >= len(ids):
                break
    return rows


def best_fit_fills(documents, size):
    """How full each row is. Which of two equally full rows takes a piece is left open."""
    fills = []
    for length in sorted((len(piece) for ids in documents for piece in cut(ids, size)), reverse=True):
        fitting = [n for n, fill in enumerate(fills) if fill + length <= size]
        if fitting:
            fills[max(fitting, key=fills.__getitem__)] += length
        else:
            fills.append(length)
    return sorted(fills)


def sentences(documents, size):
    """Here a document is a list of sentences."""
    rows = []
    for document in documents:
        row = []
        for sentence in document:
            if len(row) + len(sentence) > size:
                *full, row = [row, *cut(sentence, size)]
                rows += full
            else:
                row += sentence
        rows.append(row)
    return [[row] for row in rows if row]
