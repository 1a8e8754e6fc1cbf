"""A Tantivy index that is kept in the database. An import builds it, and each process searches a
private copy, so search is the same on SQLite and PostgreSQL."""

import zipfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

import tantivy

from frugal import text
from frugal.text import digest_of

PIECE_BYTES = 2**21

Documents = Iterable[tantivy.Document]


class IndexFormat:
    def __init__(
        self, schema: tantivy.Schema, *sources: str | Path, **tokenizers: tantivy.TextAnalyzer
    ) -> None:
        """`sources` are the files whose code and word lists make the documents."""
        self._schema, self._tokenizers = schema, tokenizers
        recipe = [Path(each).read_bytes() for each in (text.__file__, *sources)]
        self.digest = digest_of(repr([tantivy.tantivy.__version__, recipe]), 12)

    def build(self, documents: Documents, folder: str | None = None) -> tantivy.Searcher:
        index = tantivy.Index(self._schema, folder)
        for name, tokenizer in self._tokenizers.items():
            index.register_tokenizer(name, tokenizer)
        with index.writer(num_threads=1) as writer:  # one thread keeps ties in a fixed order
            for document in documents:
                writer.add_document(document)
        return _searcher(index)

    def pack(self, documents: Documents) -> Iterator[bytes]:
        """The index as an archive, in pieces."""
        with TemporaryDirectory() as folder, TemporaryFile() as packed:
            self.build(documents, folder)
            with zipfile.ZipFile(packed, "w") as archive:
                archive.comment = self.digest.encode()
                for path in Path(folder).glob("[!.]*"):
                    archive.write(path, path.name)
            packed.seek(0)
            yield from iter(lambda: packed.read(PIECE_BYTES), b"")

    def open(self, pieces: Iterable[bytes], documents: Callable[[], Documents]) -> tantivy.Searcher:
        """An index that other code packed is not used, but built again from the documents."""
        # The files are mapped into memory, so they outlive their folder.
        with TemporaryDirectory(ignore_cleanup_errors=True) as folder, TemporaryFile() as packed:
            packed.writelines(pieces)
            archive = zipfile.ZipFile(packed) if zipfile.is_zipfile(packed) else None
            if archive is None or archive.comment != self.digest.encode():
                return self.build(documents())
            archive.extractall(folder)
            return _searcher(tantivy.Index.open(folder))


def _searcher(index: tantivy.Index) -> tantivy.Searcher:
    index.config_reader("manual")
    return index.searcher()
