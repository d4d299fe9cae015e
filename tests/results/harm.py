"""What a disk can do to a file, on a disk or on S3."""

from tdray.results.location import open_folder


def flipped(data, position, bit=0):
    return data[:position] + bytes([data[position] ^ 1 << bit]) + data[position + 1 :]


HARMS = {
    "cut": lambda data: data[: len(data) // 2],
    "deleted": lambda data: None,
    "flipped": lambda data: flipped(data, len(data) // 3),
}


def harm(location, name, how):
    """Returns the file's earlier contents."""
    folder = open_folder(location)
    whole = folder.read(name)
    if (left := HARMS[how](whole)) is None:
        folder.delete(name)
    else:
        folder.write(name, left)
    return whole


def copy(source, target):
    source, folder = open_folder(source), open_folder(target)
    for name in source.files(""):
        folder.write(name, source.read(name))
    return target
