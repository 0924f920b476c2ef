"use strict";

// Make the search of the gene table. `genes` has an array for each column of genes.tsv that the page holds.
// The search takes a query and the rows in their present order, and returns the rows that it finds: first
// the genes that the query names or that lie in its regions, then those whose text has all its words.
function geneSearch(genes) {
  const BASES = String.raw`(\d[\d,]*(?:\.\d+)?) ?(kb?|mb?|bp)?`;
  const REGION = new RegExp(String.raw`([^\s,;]+): ?${BASES}(?: ?(?:-|–|—|\.\.) ?${BASES})?(?=[\s;]|,|$)`, "g");
  const TRANSCRIPT = /(\.\d+|\.t\d+|\.p\d*|_[tp]\d+|-[rp][a-z]|-[tp]?\d+)$/;
  const SCALES = { k: 1e3, m: 1e6 };

  const column = (name) => genes.gene.map((_, row) => (genes[name]?.[row] ?? "").toLowerCase());
  const chromosome = (name) => name.replace(/^(chromosome|chr)?_?0*(?=.)/, "");
  const chroms = column("chrom").map(chromosome);
  const known = new Set(chroms);
  const texts = ["gene", "name", "lead_snp", "driver", "description"].map(column);
  const haystack = genes.gene.map((_, row) => texts.map((text) => text[row]).join("\n"));
  const byName = new Map();
  for (const names of texts.slice(0, 2)) {
    for (const [row, name] of names.entries()) {
      if (!byName.has(name)) byName.set(name, []);
      byName.get(name).push(row);
    }
  }

  // The rows of a gene's id or symbol, or else of the gene whose transcript or protein has this id.
  function named(word) {
    if (byName.has(word)) return byName.get(word);
    const gene = TRANSCRIPT.test(word) ? word.replace(TRANSCRIPT, "") : word.replace(/^(os\d\d)t/, "$1g");
    return gene && gene !== word ? named(gene) : [];
  }

  return (query, rows) => {
    const regions = [];
    const rest = query.toLowerCase().replace(REGION, (text, chrom, start, startUnit, end, endUnit) => {
      if (!known.has(chromosome(chrom))) return text;
      const bases = (digits, unit) => Math.round(digits.replaceAll(",", "") * (SCALES[unit?.[0]] ?? 1));
      const ends = [bases(start, startUnit ?? endUnit), bases(end ?? start, endUnit ?? startUnit)];
      regions.push([chromosome(chrom), Math.min(...ends), Math.max(...ends)]);
      return " ";
    });
    const inRegion = (row) =>
      regions.some(([chrom, start, end]) => chroms[row] === chrom && genes.end[row] >= start && genes.start[row] <= end);
    const words = rest.split(/[\s,;]+/).filter(Boolean);
    const exact = new Set(words.flatMap(named));
    // Beside a region, a word that names no gene narrows it. A SNP called 3:1234 is also a position.
    const needed = regions.length ? words.filter((word) => !named(word).length) : words;
    const snp = query.trim().toLowerCase();
    const matches = (row) =>
      ((!regions.length || inRegion(row)) && needed.every((word) => haystack[row].includes(word))) ||
      texts[2][row] === snp;
    return [...rows.filter((row) => exact.has(row)), ...rows.filter((row) => !exact.has(row) && matches(row))];
  };
}
