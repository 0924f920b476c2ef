// The gene table. Search and sort work on row numbers, and only one page of rows is ever in the document.
{
  const PAGE = 25;
  const byId = (id) => document.getElementById(id);
  const genes = { gene: [], ...JSON.parse(byId("gene-data").textContent) };
  const table = byId("gene-table");
  const search = geneSearch(genes);
  const all = genes.gene.map((_, row) => row);
  const { compare } = new Intl.Collator("en", { numeric: true });
  genes.label = all.map((row) => genes.name?.[row] ?? genes.gene[row]);
  genes.position = genes.start;

  // p-values come as -log10 p, as they can be too small for a number.
  function fromLog(value) {
    if (value < 3) return String(Number((10 ** -value).toPrecision(2)));
    const whole = Math.floor(-value);
    const [mantissa, carry] = (10 ** (-value - whole)).toExponential(1).split("e");
    return `${mantissa}e${whole + Number(carry)}`;
  }

  function element(tag, text, properties = {}) {
    return Object.assign(document.createElement(tag), { textContent: text }, properties);
  }

  // Text that links to the figures of the row's locus, or else to its line among the findings.
  function toLocus(text, row) {
    const locus = genes.locus?.[row];
    const target = byId(`locus_${locus}`) ?? byId(`row_${locus}`);
    return target ? element("a", text, { href: `#${target.id}` }) : element("span", text);
  }

  function geneCell(label, row) {
    const name = element("i", "");
    name.append(toLocus(label, row));
    const id = label === genes.gene[row] ? "" : genes.gene[row];
    const small = { className: "small" };
    return [name, " ", element("span", id, small), element("div", genes.description?.[row] ?? "", small)];
  }

  // For each kind of column: its cells' class, what a cell shows, and how two rows compare.
  const number = (value) => value.toLocaleString("en");
  const numeric = (values) => (a, b) => values[a] - values[b];
  const alphabetic = (values) => (a, b) => compare(values[a], values[b]);
  const genomic = (starts) => (a, b) => compare(genes.chrom[a], genes.chrom[b]) || starts[a] - starts[b];
  const kinds = {
    number: ["number", number, numeric],
    log: ["number", fromLog, (values) => (a, b) => values[b] - values[a]],
    text: ["word", String, alphabetic],
    gene: ["long", geneCell, alphabetic],
    position: ["word", (start, row) => `${genes.chrom[row]}:${number(start)}`, genomic],
    locus: ["number", toLocus, numeric],
  };
  const columns = [
    ["rank", "Rank", "number"],
    ["label", "Gene", "gene"],
    ["position", "Start", "position"],
    ["n_snps", "SNPs", "number"],
    ["p", "p", "log"],
    ["adjusted", table.dataset.adjusted, "log"],
    ["q", "q", "log"],
    ["locus", "Locus", "locus"],
    ["driver", "Driver", "text"],
    ["lead_snp", "Lead SNP", "text"],
  ]
    .filter(([key]) => genes[key])
    .map(([key, title, kind]) => {
      const [className, format, order] = kinds[kind];
      const heading = table.tHead.rows[0].appendChild(element("th", "", { className }));
      const flip = () => update({ key, sign: state.key === key ? -state.sign : 1, page: 1 });
      heading.appendChild(element("button", title)).addEventListener("click", flip);
      return { key, values: genes[key], className, format, order: order(genes[key]), heading };
    });

  // All that the reader chose. It is kept in the history, so that going back shows the same rows.
  let state = { query: "", key: "rank", sign: 1, page: 1 };
  let sorted = { rows: all };

  // Missing values go last in either direction.
  function sortedRows({ key, sign }) {
    const column = columns.find((one) => one.key === key);
    if (column && (sorted.key !== key || sorted.sign !== sign)) {
      const present = all.filter((row) => column.values[row] !== null).sort((a, b) => sign * column.order(a, b));
      sorted = { key, sign, rows: present.concat(all.filter((row) => column.values[row] === null)) };
    }
    return sorted.rows;
  }

  function update(changes) {
    state = { ...state, ...changes };
    const found = search(state.query, sortedRows(state));
    const pages = Math.max(Math.ceil(found.length / PAGE), 1);
    state.page = Math.min(Math.max(Math.round(state.page) || 1, 1), pages);
    history.replaceState(state, "");

    const first = (state.page - 1) * PAGE;
    const rows = found.slice(first, first + PAGE);
    table.tBodies[0].replaceChildren();
    for (const row of rows) {
      const line = table.tBodies[0].insertRow();
      line.className = genes.locus?.[row] ? "significant" : "";
      for (const { values, className, format } of columns) {
        const cell = Object.assign(line.insertCell(), { className });
        if (values[row] !== null) cell.append(...[format(values[row], row)].flat());
        if (className === "word" && cell.textContent.length > 16) cell.className = "long";
      }
    }
    for (const { key, heading } of columns) {
      heading.ariaSort = key !== state.key ? null : state.sign > 0 ? "ascending" : "descending";
    }
    const [from, to, total] = [first + 1, first + rows.length, found.length].map(number);
    byId("count").textContent = rows.length ? `${from}–${to} of ${total}` : "No gene matches";
    if (byId("search").value !== state.query) byId("search").value = state.query;
    byId("order").value = state.sign > 0 && ["rank", "position"].includes(state.key) ? state.key : "";
    Object.assign(byId("page"), { value: state.page, max: pages });
    byId("pages").textContent = number(pages);
    byId("previous").disabled = state.page === 1;
    byId("next").disabled = state.page === pages;
  }

  byId("search").addEventListener("input", ({ target }) => update({ query: target.value, page: 1 }));
  byId("order").addEventListener("change", ({ target }) => update({ key: target.value, sign: 1, page: 1 }));
  byId("page").addEventListener("change", ({ target }) => update({ page: Number(target.value) }));
  byId("previous").addEventListener("click", () => update({ page: state.page - 1 }));
  byId("next").addEventListener("click", () => update({ page: state.page + 1 }));
  addEventListener("hashchange", () => history.replaceState(state, ""));
  update(history.state ?? {});
}
