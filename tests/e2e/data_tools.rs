//! Exports in the hands of the tools that analysts use.

use testkit::{Reply, Site};

use crate::sandbox::Sandbox;

const RULE: &str = "[[page]]
items = 'li'
key = 'sku'
fields.sku = 'b'
fields.price = { select = 'i', type = 'number', required = false }
fields.day = { select = '@data-day', type = 'date' }
fields.tags = { select = 'u', all = true, required = false }
fields.specs = { each = 'dl', key = 'dt', value = 'dd', required = false }
fields.sizes = { each = 'p', fields = { name = 'em', left = { select = 'q', type = 'integer' } }, required = false }";

const PAGE: &str = "<meta charset=utf-8>
<li data-day=2026-01-31><b>007</b><i>5</i><u>é</u><u>b</u><dl><dt>Wood<dd>Oak</dl><p><em>S</em><q>3</q></p>
<li data-day=2026-02-01><b>=x</b><i>7.50</i>
<li data-day=2026-02-02><b>-A2</b>";

const CHECK: &str = r#"
import datetime, duckdb, openpyxl, pyarrow.csv, pyarrow.parquet

skus = ["007", "=x", "-A2"]
sheet = openpyxl.load_workbook("out.xlsx").active
assert sheet.freeze_panes == "A2"
assert [(cell.value, cell.data_type) for cell in sheet["A"][1:]] == [(sku, "s") for sku in skus]
assert [cell.value for cell in sheet[2][1:4]] == [5, datetime.datetime(2026, 1, 31), '["é","b"]']

table = pyarrow.parquet.read_table("out.parquet")
assert str(table.schema.field("_fetched_at").type) == "timestamp[us, tz=UTC]"
assert str(table.schema.field("price").type) == "double"
first = [5.0, datetime.date(2026, 1, 31), ["é", "b"], [("Wood", "Oak")], [{"name": "S", "left": 3}]]
assert list(table.to_pylist()[0].values())[1:6] == first
assert duckdb.sql("SELECT specs['Wood'], sizes[1].left FROM 'out.parquet' WHERE price = 5").fetchall() == [("Oak", 3)]

for name in ["out.parquet", "out.tsv", "out.csv.gz", "out.jsonl.zst"]:
    assert duckdb.sql(f"SELECT sku, price FROM '{name}'").fetchall() == list(zip(skus, [5, 7.5, None])), name
assert pyarrow.csv.read_csv("out.csv.gz")["sku"].to_pylist() == skus
"#;

#[test]
#[ignore = "needs openpyxl, pyarrow and duckdb from PyPI"]
fn openpyxl_pyarrow_and_duckdb_read_the_same_typed_values() {
    let site = Site::new(|_| Reply::html(PAGE));
    let sandbox = Sandbox::on_sqlite();
    sandbox.source(&site.url("/"), RULE);
    for output in ["out.xlsx", "out.parquet", "out.tsv --csv raw", "out.csv.gz --csv raw", "out.jsonl.zst"] {
        sandbox.crawl(format!("s.toml -o {output}")).exits(0).says("wrote 3 records");
    }
    sandbox.write("check.py", CHECK);
    // The Python that has these packages is the one beside one of their programs.
    sandbox.run(r#""$(dirname "$(command -v wacz)")/python3" check.py"#).exits(0);
}
