"""Where a store keeps skills: some for all its users, and some for each scope."""

from surefoot.journal.notes import Note, Notes


def skill_kinds(scope: str | None) -> list[str]:
    """The kinds of notes that a scope reads, of which it writes the first. With no scope, skills are shared."""
    return ["skill"] if scope is None else [f"skill/{scope}", "skill"]


def skill_notes(notes: Notes, scope: str | None) -> list[Note]:
    """In the order of their names. A scope's own hides a shared one with the same name."""
    found = {note.name: note for kind in reversed(skill_kinds(scope)) for note in notes.all(kind)}
    return [found[name] for name in sorted(found)]
