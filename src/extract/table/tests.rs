use serde_json::json;

use crate::extract::testing::read;

#[test]
fn headings_name_the_fields_and_spans_are_resolved() {
    for (html, records, losses) in [
        ("<tr><th>A<th>B<tr><td>1<td><tr><td>3", json!([{ "A": "1", "B": null }, { "A": "3", "B": null }]), ""),
        (
            "<tr><th>A<th>B<tr><td rowspan=2>1<td>2<tr><td>3",
            json!([{ "A": "1", "B": "2" }, { "A": "1", "B": "3" }]),
            "",
        ),
        ("<tr><th>A<th>B<th>C<tr><td>1<td colspan=2>2", json!([{ "A": "1", "B": "2", "C": "2" }]), ""),
        (
            "<thead><tr><th rowspan=2>A<th colspan=2>Price<tr><th>Net<th>Gross<tbody><tr><th>1<td>2<td>3",
            json!([{ "A": "1", "Price Net": "2", "Price Gross": "3" }]),
            "",
        ),
        ("<tr><td><th>A<th>a<tr><td>1<td>2<td>3", json!([{ "column_1": "1", "A": "2", "a_2": "3" }]), ""),
        ("<tr><td>1<td>2", json!([{ "column_1": "1", "column_2": "2" }]), ""),
        ("<tr><th colspan=2>Title<tr><th>A<th>_url<tr><td>1<td>2", json!([{ "A": "1", "item_url": "2" }]), ""),
        (
            "<tr><th>A<th>B<tr><td colspan=100>Lamps<tr><td>1<td>2<tr><th>A<th>B<tr><td><td><tfoot><tr><td>Sum<td>2",
            json!([{ "A": "1", "B": "2" }]),
            "3 table_note",
        ),
        ("<tr><th>A<th>B<tr><td>1<td hidden>x<td>2", json!([{ "A": "1", "B": "2" }]), ""),
        ("<tr><th hidden>Id<th>B<tr><td hidden>1<td>2", json!([{ "Id": "1", "B": "2" }]), ""),
        ("<tr><th>A<th>B<tr><td colspan=2>Lamps<tr><td>1<td>2<td>", json!([{ "A": "1", "B": "2" }]), "1 table_note"),
        (
            "<tr><th>A<th>B<tr><td>1<td>2<tr><th>A<th>C<tr><td>3<td>4",
            json!([{ "A": "1", "B": "2" }, { "A": "3", "C": "4" }]),
            "1 table_note",
        ),
        ("<thead><tr><th>A<tr><th><select><option>All</select><tbody><tr><td>1", json!([{ "A": "1" }]), ""),
        (
            "<tr><th>x<td><tr><th>y<td>2",
            json!([{ "column_1": "x", "column_2": null }, { "column_1": "y", "column_2": "2" }]),
            "",
        ),
        ("<tr><th>A<tr><td><table><tr><td>x</table>", json!([{ "A": "x" }]), ""),
    ] {
        let page = read("table = '#t'", &format!("<table id=t>{html}</table>"));
        assert_eq!((page.failure, page.records, page.losses), (None, records, losses.into()), "{html}");
    }
}

#[test]
fn fields_type_and_rename_columns_in_their_places() {
    let html =
        "<h1>May</h1><table><tr><th>Name<th>Unit price<th>Stock<tr><td><a href=/1>Lamp</a><td>$1,200.50<td>7</table>";
    let fields = "fields.stock = { type = 'integer' }\nfields.price = { column = 'unit price', type = 'number' }\n\
                  fields.url = { column = 'Name', select = 'a', type = 'url' }\n\
                  fields.month = { select = 'h1', scope = 'page' }";
    let records = read(&format!("table = 'table'\n{fields}"), html).records.to_string();
    assert_eq!(records, r#"[{"Name":"Lamp","url":"http://shop.example/1","price":1200.5,"stock":7,"month":"May"}]"#);

    let failure = read("table = 'table'\nfields.cost = 'Price'", html).failure.unwrap();
    assert!(failure.contains(r#"no column "Price"; it has "Name", "Unit price", "Stock""#), "{failure}");
    assert!(read("table = 'table'", "<table><tr><th>A<th>B</table>").failure.unwrap().contains("there are none"));
}
