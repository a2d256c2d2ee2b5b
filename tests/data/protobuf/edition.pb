
ª
edition.prototest"ü
Order
id (BªRid
implicit (Rimplicit!
explicit (BªRexplicit&
group (2.test.Order.LineRgroup3
prefixed (2.test.Order.LineBª(Rprefixed,
lines (2.test.Order.LinesEntryRlines
packed (Rpacked
raw (Rraw
Line
count (RcountJ

LinesEntry
key (	Rkey&
value (2.test.Order.LineRvalue:8B’(beditionspè