"""Excel's rules for arrays, references and LAMBDA, in the embedded engine. Expected values follow Microsoft's docs."""

import datetime

import pytest
from openpyxl.worksheet.formula import ArrayFormula

from benchmax_excel._confined import engines
from benchmax_excel._confined.arrays import evaluator
from benchmax_excel._confined.book import Book
from support.excel import workbook

DATA = {"A1": 1, "A2": 2, "A3": 3, "B1": "ant", "B2": "bee", "B3": "cow", "C1": 10, "C3": 30}
NOW = datetime.datetime(2024, 1, 1)


def calculate(formula, height, width, **cells):
    over = f"H1:{chr(ord('G') + width)}{height}"
    book = Book(workbook(DATA | cells | {"H1": ArrayFormula(over, "=" + formula)}))
    results = engines.embedded(book, NOW)
    return [[results("S", (row + 1, column + 8)) for column in range(width)] for row in range(height)]


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("LAMBDA(x,y,x*y)(2,3)", [[6]]),
        ("LET(f,LAMBDA(x,x+1),f(f(1)))", [[3]]),
        ("_xlfn.MAP(A1:A3,_xlfn.LAMBDA(_xlpm.x,_xlpm.x^2))", [[1], [4], [9]]),
        ("MAP(A1:A2,B1:B2,LAMBDA(n,t,REPT(t,n)))", [["ant"], ["beebee"]]),
        ("SCAN(0,A1:A3,LAMBDA(a,b,a+b))", [[1], [3], [6]]),
        ("REDUCE(0,A1:A2,LAMBDA(a,b,VSTACK(a,b*2)))", [[0], [2], [4]]),
        ("BYROW(A1:C3,LAMBDA(r,SUM(r)))", [[11], [2], [33]]),
        ("BYCOL(A1:C3,LAMBDA(c,COUNT(c)))", [[3, 0, 2]]),
        ("MAKEARRAY(2,2,LAMBDA(r,c,r*10+c))", [[11, 12], [21, 22]]),
        ('XLOOKUP({3;1;9},A1:A3,B1:B3,"none")', [["cow"], ["ant"], ["none"]]),
        ("XLOOKUP(3,A1:A3,B1:C3)", [["cow", 30]]),
        ("XLOOKUP(2.5,A1:A3,B1:B3,,{1,-1})", [["cow", "bee"]]),
        ('XMATCH("?e*",B1:B3,2)', [[2]]),
        ('VLOOKUP({"2",2},A:B,2,FALSE)', [["#N/A", "bee"]]),
        ('LOOKUP(2,1/(C1:C3<>""),B1:B3)', [["cow"]]),
        ("MATCH(2.5,A1:A3)&IFNA(MATCH(2.5,A1:A3,),0)", [["20"]]),
        ("INDEX(B:B,AGGREGATE(15,6,ROW(C1:C3)/(C1:C3>0),{1;2}))", [["ant"], ["cow"]]),
        ("SUM(A1:INDEX(A1:A3,2))", [[3]]),
        ("SUBTOTAL(9,OFFSET(A1,,,ROW(1:3)))", [[1], [3], [6]]),
        ('SUM(SUMIF(B1:B3,{"a*","cow"},C1))', [[40]]),
        ('COUNTIFS(A:A,">1",C:C,{"","<>"})', [[1, 1]]),
        ('SUM(INDIRECT("A1:A"&2))', [[3]]),
        ('TEXTJOIN("-",,UPPER(LEFT(FILTER(B1:B3,A1:A3>1))))', [["B-C"]]),
        ("SORT(A1:B3,2,-1)", [[3, "cow"], [2, "bee"], [1, "ant"]]),
        ("SORTBY(B1:B3,C1:C3,-1)", [["cow"], ["ant"], ["bee"]]),
        ('UNIQUE({"a";"A";"b"})', [["a"], ["b"], ["#N/A"]]),
        ("TAKE(DROP(A1:C3,1),-1,2)", [[3, "cow"]]),
        ("WRAPROWS(TOCOL(A1:C2,1),3,0)", [[1, "ant", 10], [2, "bee", 0]]),
        ("MMULT(TRANSPOSE(A1:A3),A1:A3)", [[14]]),
        ("FREQUENCY(A1:A3,{2,2})", [[2], [0], [1]]),
        ('MEDIAN(IF(A1:A3>1,A1:A3,""))', [[2.5]]),
        ('--TEXTSPLIT("$1,200;5%;1Jan2021",";")', [[1200, 0.05, 44197]]),
        ('ISTEXT("#N/A")&ISNA(#N/A)', [["TRUETRUE"]]),
        ("FILTER(A1:A3,A1:A3>5)", [["#CALC!"]]),
    ],
)
def test_an_array_formula_fills_its_cells_as_in_excel(formula, expected):
    assert calculate(formula, len(expected), len(expected[0])) == expected


def test_a_chain_of_cells_may_be_longer_than_the_stack():
    chain = {f"E{row}": f"=E{row - 1}+1" for row in range(2, 1501)}
    assert calculate("MAP(E1500,LAMBDA(x,x+1))", 1, 1, **chain) == [[1500]]


@pytest.mark.parametrize("formula", ["MAP(H1,LAMBDA(x,x))", "MAP()", "LET(f,LAMBDA(g,g(g)),f(f))"])
def test_a_circle_or_a_malformed_call_is_an_error_value(formula):
    assert calculate(formula, 1, 1)[0][0].startswith("#")


def test_past_the_budget_formualizer_calculates_alone(monkeypatch):
    monkeypatch.setattr(evaluator, "MAX_STEPS", 10)
    assert calculate("SUM(A1:A3*2)", 1, 1) == [[12]]
    assert calculate("SUM(MAP(A1:A3,LAMBDA(x,x)))", 1, 1) == [["#NAME?"]]
