"""Genes from GFF3 and GTF, streamed: such files run to millions of lines, of which few are genes."""

import io
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from urllib.parse import unquote

import numpy as np
import pandas as pd

from gwaskpsi.arrays import Bools
from gwaskpsi.errors import InputError
from gwaskpsi.io.text import FilePath, examples, open_bytes

COLUMNS = ["gene", "name", "chrom", "start", "end", "strand", "description"]
TRANSCRIPT_SUFFIX = re.compile(r"(?i)(\.(t|p|mrna)?[0-9]+|[_-](t|p|mrna-?)[0-9]+|-[rp][a-z])$")
SAME_GENE_GAP = 5_000  # transcripts of one id that lie farther apart are copies of the gene

_FEATURE = re.compile(
    rb"^(\xef\xbb\xbf)?##gff-version|^(?:[^\t\r\n]*\t){3}\d+\t\d+\t[^\t]*\t[-+.?]\t[.012]\t", re.MULTILINE
)
_GTF_ATTRIBUTE = re.compile(r'([^\s;]+)\s+(?:"((?:[^"\\]|\\.)*)"|([^;\s]+))')
_GTF_GENE, _GTF_TRANSCRIPT = (
    re.compile(rf'(?:^|;)\s*{kind}_id\s+("[^"]*"|[^;\s]+)') for kind in ("gene", "transcript")
)
_BETWEEN_ATTRIBUTES = re.compile(r";(?![0-9]{1,2}[a-z]?(?:[;,\s]|$))")  # not the one in Name=PHT1;4
_COPY_SUFFIX = re.compile(r"_(dup)?[0-9]{1,2}$")  # UCSC's, after the id of the first copy's transcript
_NAMES = ("gene_name", "symbol", "Name", "gene")
_DESCRIPTIONS = ("description", "full_name", "Note", "product")


@dataclass
class Annotation:
    """Genes as a file gives them, before their chromosomes are matched and their ids made unique."""

    label: str
    kind: str
    genes: pd.DataFrame  # with COLUMNS
    aliases: dict[str, str] = field(default_factory=dict)  # NC_003070.9 -> 1
    lengths: dict[str, int] = field(default_factory=dict)  # of the chromosomes, where stated


def is_gff(path: FilePath) -> bool:
    """Whether a file begins as GFF3 or GTF does.

    Parameters
    ----------
    path : path

    Returns
    -------
    bool
    """
    with open_bytes(path) as stream:
        return bool(_FEATURE.search(stream.read(1 << 16)))


def read_gff(path: FilePath) -> Annotation:
    """Read the genes of a GFF3 or GTF file.

    A gene is a feature of type gene, pseudogene or *_gene whose parent is no gene. A gene that has no such
    row spans its transcripts.

    Parameters
    ----------
    path : path

    Returns
    -------
    Annotation
    """
    found, kinds = Annotation(str(path), "GFF3", pd.DataFrame()), Counter[str]()
    rows, own_ids, described = [], set(), set()  # the last two: the file's ID of each gene and RNA; GTF genes
    transcripts: dict[tuple[str, ...], list] = {}
    for number, cells in _features(path, found):
        kind, text = cells[2], cells[8].strip()
        kinds[kind] += 1
        is_gene = kind in ("gene", "pseudogene") or kind.endswith("_gene")
        if gtf := "gene_id " in text and _GTF_GENE.search(text):
            found.kind, gene = "GTF", gtf[1].strip('"')
            if is_gene and gene:
                described.add((gene, cells[0]))
                rows.append([*_row(gene, _gtf_attributes(text), cells, number, path), "", False])
            elif gene and (gene, cells[0]) not in described:
                transcript = match[1].strip('"') if (match := _GTF_TRANSCRIPT.search(text)) else ""
                key = gene, cells[0], cells[6], transcript
                row, (start, end) = transcripts.get(key), _span(cells, number, path)
                if row and kind == "transcript" and (end < row[3] or start > row[4]):
                    transcripts[(str(number),)], row = row, None  # a copy that shares both ids
                if row:
                    row[3:5] = min(row[3], start), max(row[4], end)
                else:
                    copy = (*key[:3], _COPY_SUFFIX.sub("", transcript)) in transcripts
                    link = f"gene_id, copy {number}" if copy else "gene_id"
                    transcripts[key] = [*_row(gene, _gtf_attributes(text), cells, number, path), link]
        elif is_gene or kind.endswith(("RNA", "transcript")):
            attributes = _gff_attributes(text)
            own, parent = attributes.get("ID", ""), attributes.get("Parent", "").split(",")[0]
            parent, gene = parent * (parent != own), attributes.get("gene_id") or attributes.get("geneID", "")
            own_ids.add(own)
            if is_gene:
                gene = _public_id(attributes) or f"{cells[0]}:{cells[3]}-{cells[4]}"
                rows.append([*_row(gene, attributes, cells, number, path), parent, "=" not in text])
            elif parent not in own_ids if parent else gene or kind in ("mRNA", "transcript"):
                gene = attributes.get("gene_id") or parent or gene
                link = f"Parent={parent}" if parent else "gene_id" if gene else ""
                if gene:  # the transcript's own name is not the gene's
                    attributes.pop("Name", None)
                gene = _public_id(attributes | {"ID": gene or own}) or f"{cells[0]}:{cells[3]}-{cells[4]}"
                transcripts[(str(number),)] = [*_row(gene, attributes, cells, number, path), link]
        elif kind in ("region", "chromosome") and cells[3] == "1":
            _record_sequence(found, cells)
    genes = pd.DataFrame(rows, columns=[*COLUMNS, "parent", "bare"])
    genes = genes[~genes["parent"].isin(own_ids - {""})]
    orphans = pd.DataFrame(list(transcripts.values()), columns=[*COLUMNS, "link"])
    orphans = orphans[~orphans["link"].isin([f"Parent={own}" for own in own_ids])]
    parts = [part[COLUMNS] for part in (genes, _implied_genes(orphans, genes)) if len(part)]
    if not parts:
        raise InputError(
            f"{path} has no gene: its features are {examples(kinds, 10)}. "
            "Give the gene annotation of the assembly."
        )
    found.genes = pd.concat(parts, ignore_index=True)
    return found


def merge_spans(rows: pd.DataFrame, keys: list[str], gap: float = 0) -> pd.DataFrame:
    """Merge the rows of a gene that overlap.

    Parameters
    ----------
    rows : DataFrame
        With the columns of an annotation.
    keys : list of str
        The columns in which rows must agree.
    gap : float
        Rows at most so many bases apart are merged too.

    Returns
    -------
    DataFrame
    """
    rows = rows.sort_values(list(dict.fromkeys([*keys, "start", *COLUMNS])), ignore_index=True)
    groups = [rows[key] for key in keys]
    reached = rows["end"].groupby(groups).cummax().groupby(groups).shift()
    return rows.groupby((~(rows["start"] <= reached + gap)).cumsum()).agg(
        dict.fromkeys(COLUMNS, "first") | {"end": "max"}
    )


def _implied_genes(transcripts: pd.DataFrame, genes: pd.DataFrame) -> pd.DataFrame:
    """The genes of transcripts that have no gene row.

    `link` says how a transcript names its gene: by `Parent=...`, by `gene_id`, or not at all.
    """
    place = ["gene", "chrom"]
    known = pd.MultiIndex.from_frame(transcripts[place]).isin(pd.MultiIndex.from_frame(genes[place]))
    unlinked = (transcripts["link"] == "").to_numpy()
    # A gene row with a bare id may be spelt otherwise in its parts, as BRAKER does.
    inside = np.where(unlinked, _inside(transcripts, genes), _inside(transcripts, genes[genes["bare"] == 1]))
    rest, unlinked = transcripts[~known & ~inside], unlinked[~known & ~inside]
    if unlinked.any():
        loose = rest[unlinked]
        stems = loose["gene"].str.replace(TRANSCRIPT_SUFFIX, "", regex=True)
        isoforms = loose.assign(gene=stems, name=loose["name"].mask(loose["name"] == loose["gene"], ""))
        # The suffix numbers a gene's isoforms, unless it numbers genes, as in scaffold7.1 and scaffold7.2.
        if len(merge_spans(isoforms, place)) <= 1.1 * stems.nunique():
            rest = pd.concat([rest[~unlinked], isoforms])
    by_parent = rest["link"].str.startswith("Parent=").astype(bool)
    parts = (rest[by_parent], np.inf), (rest[~by_parent], SAME_GENE_GAP)
    merged = [merge_spans(part, [*place, "strand", "link"], gap) for part, gap in parts if len(part)]
    return pd.concat(merged) if merged else rest


def _inside(rows: pd.DataFrame, genes: pd.DataFrame) -> Bools:
    """Which rows lie within a gene on their strand."""
    if rows.empty or genes.empty:
        return np.zeros(len(rows), bool)
    by, genes = ["chrom", "strand"], genes.sort_values("start")
    reach = genes[[*by, "start"]].assign(reach=genes.groupby(by)["end"].cummax())
    left = rows.reset_index(drop=True).reset_index().sort_values("start")
    pairs = pd.merge_asof(left, reach, on="start", by=by).sort_values("index")
    return (pairs["end"] <= pairs["reach"]).to_numpy()


def _features(path: FilePath, found: Annotation) -> Iterator[tuple[int, list[str]]]:
    """Each feature's line number and cells. The stated lengths of the sequences go to `found`."""
    with open_bytes(path) as stream:
        for number, line in enumerate(io.TextIOWrapper(stream, "utf-8-sig", errors="replace"), 1):
            if line.startswith(("##FASTA", ">")):
                break
            if line[0] == "#" or line.isspace() or line.startswith(("track ", "browser ")):
                if region := re.match(r"##sequence-region\s+(\S+)\s+1\s+([0-9]{1,12})\s", line):
                    found.lengths[unquote(region[1])] = int(region[2])
                continue
            cells = line.rstrip("\n").split("\t")
            if len(cells) < 9:
                raise InputError(
                    f"{path}, line {number}: {len(cells)} columns where GFF and GTF have nine, separated by "
                    "tabs. Download the file again."
                )
            yield number, cells


def _span(cells: list[str], number: int, path: FilePath) -> tuple[int, int]:
    start, end = (int(cell) if cell.isdecimal() and len(cell) < 13 else -1 for cell in cells[3:5])
    if not 0 <= start <= end:
        raise InputError(
            f"{path}, line {number}: '{cells[3]}' to '{cells[4]}' is not a span of bases. Correct it."
        )
    return start, end


def _row(gene: str, attributes: dict[str, str], cells: list[str], number: int, path: FilePath) -> list:
    """A feature as the values of COLUMNS."""
    name, description = (
        next(filter(None, map(attributes.get, keys)), "") for keys in (_NAMES, _DESCRIPTIONS)
    )
    return [gene, name, unquote(cells[0]), *_span(cells, number, path), cells[6], description]


def _gff_attributes(text: str) -> dict[str, str]:
    if "=" not in text:  # a bare id, as AUGUSTUS writes; or GFF2's `Gene "g1"`
        return {"ID": (text.partition(";")[0].split() or ["."])[-1].strip('".')}
    pairs = (item.partition("=") for item in _BETWEEN_ATTRIBUTES.split(text))
    return {key.strip(): unquote(value.strip()) for key, _, value in pairs}


def _gtf_attributes(text: str) -> dict[str, str]:
    return {key: quoted or bare for key, quoted, bare in _GTF_ATTRIBUTE.findall(text)}


def _public_id(attributes: dict[str, str]) -> str:
    """`ID` is private to the file: Ensembl has gene:X, NCBI gene-X or gene17, and Phytozome X.v2.1."""
    own, name, ncbi = attributes.get("ID", ""), attributes.get("Name", ""), attributes.get("gbkey") == "Gene"
    if re.fullmatch(r"gene[0-9]+", own) and (ncbi or "locus_tag" in attributes):
        own = attributes.get("locus_tag") or name or own
    own = re.sub("^(?:[Gg]ene:|gene-(?![0-9]+$))", "", own)
    release = own.startswith(f"{name}.") and not own[len(name) + 1 :].isdigit()
    if name and (release or (own.endswith(f".{name}") and len(name) > 9)):
        own = name  # the ID adds the release of the annotation
    return attributes.get("gene_id") or own or name


def _record_sequence(found: Annotation, cells: list[str]) -> None:
    """A whole sequence's row. NCBI's scaffolds name a chromosome too, but have coordinates of their own."""
    attributes, name = _gff_attributes(cells[8]), unquote(cells[0])
    genome = attributes.get("genome")
    if genome == "chromosome":
        found.aliases[name] = attributes.get("chromosome") or attributes.get("Name", name)
    elif genome in ("mitochondrion", "chloroplast"):
        found.aliases[name] = genome
    if (genome or cells[2] == "chromosome") and cells[4].isdecimal() and len(cells[4]) < 13:
        found.lengths[name] = int(cells[4])
