"""Rules that need the question: undone work, order, constants, units and words."""

import asyncio
import json

import pytest

import benchmax
from benchmax_math import Grader
from support import shared_path

# A question and its gold, then answers: + right, - undone work, ? a hedge, ! wrong for another reason.
CASES = r"""
Solve $2x+3=7$. | x=2 | + 2 | + 2 = x | + x = 4/2 = 2 | - 2x=4 | - x-2=0 | - x=\frac{7-3}{2} | - x=4/2+0 | ! x=3
Solve $x^2+3x=0$ for its largest root. | 0 | + x=0 | - x^2+3x=0 | - x^2+3x+0=0
Solve $2x+3<7$. | x<2 | + (-\infty, 2) | + 2>x | - 2x<4 | - x-2<0 | - x<7-5
Solve $x^2+6x+1=0$. | -3\pm2\sqrt{2} | + -3-\sqrt{8}, -3+\sqrt{8} | - \frac{-6\pm\sqrt{36-4}}{2}
If $a=2$ and $b=3$, find $a+b$. | 5 | + a+b=5
Solve $2x-y+3=0$ for $y$. | y=2x+3 | + y=3+2x | + 2x+3 | - y-2x=3 | - x=\frac{y-3}{2}
Find the line through (0, 3) with slope 2. | y=2x+3 | + 2x-y+3=0 | + y-3=2x
Find the equation of the vertical line through (2, 1). | x=2 | + x-2=0
Put $x^2+2x+y^2=3$ in standard form. | (x+1)^2+y^2=4 | + y^2+(x+1)^2=4 | - x^2+2x+1+y^2=4 | - y^2+x^2+2x-3=0
Expand (x+1)(x+2). | x^2+3x+2 | + 2+3x+x^2 | - (x+2)(x+1) | - x(x+3)+2 | - x^2+x+2x+2 | - 1\cdot(x^2+3x+2)
Multiply $x+1$ by $x-1$. | x^2-1 | + -1+x^2 | - (x+1)(x-1)
Zerlege $2x^3-8x$. | 2x(x-2)(x+2) | + 2(x+2)(x-2)x | - 2x(x^2-4) | - x(2x-4)(x+2) | - \frac{4x^3-16x}{2}
Factor $x^2+2x+1$. | (x+1)^2 | + (1+x)(1+x) | - x(x+2)+1
Complete the square: $x^2+2x+3$ | (x+1)^2+2 | + 2+(x+1)^2 | - x(x+2)+3
Simplify $\sqrt{72}$. | 6\sqrt{2} | + \sqrt{2}\cdot 6 | - 2\sqrt{18} | - \sqrt{36}\sqrt{2} | - \sqrt{72}+\ln 1
Simplify $\frac{1}{1+\sqrt{2}}$. | \sqrt{2}-1 | + -1+\sqrt2 | - \frac{2}{2+2\sqrt{2}} | - (1+\sqrt{2})^{-1}
Evaluate $\frac{-10-9i}{6i}$. | \frac{10i-9}{6} | + -\frac{3}{2}+\frac{5}{3}i | - \frac{10+9i}{-6i}
Add $\frac{1}{x-1}+\frac{1}{x+1}$. | \frac{2x}{(x-1)(x+1)} | + \frac{2x}{x^2-1} | - \frac{1}{x+1}-\frac{1}{1-x}
Add $\frac{1}{x-1}+\frac{1}{x+1}$. | \frac{2x}{x^2-1} | + \frac{2x}{(x-1)(x+1)} | - \frac{(x+1)+(x-1)}{x^2-1}
Decompose $\frac{2x}{x^2-1}$. | \frac{1}{x-1}+\frac{1}{x+1} | + \frac{1}{x+1}+\frac{1}{x-1} | - \frac{2x}{(x-1)(x+1)}
Reduce $\frac{x^2-1}{x^2+x}$. | \frac{x-1}{x} | + 1-\frac{1}{x} | - \frac{(x-1)(x+1)}{x(x+1)} | - \frac{2x-2}{2x}
Divide $\frac{x^2+1}{x+1}$. | x-1+\frac{2}{x+1} | + \frac{2}{x+1}+x-1 | - \frac{1+x^2}{1+x}
Simplify $(x^2y^{-1})^3$. | \frac{x^6}{y^3} | + x^6/y^3 | - x^6y^{-3} | - (x^2/y)^3 | - \frac{x^{2\cdot3}}{y^3}
Combine $\ln x+\ln y$. | \ln(xy) | + \ln(yx) | - \ln y+\ln x
Rewrite $2\sin x\cos x$. | \sin 2x | + \sin(2x) | - 2\cos x\sin x
Evaluate $\frac{1}{6}+\frac{1}{3}$. | \frac{1}{2} | + 0.5 | - \frac{3}{6}
A die is rolled. How likely is an even number? | \frac{1}{2} | + \frac{3}{6}
Which is larger, $\frac{1}{2}$ or $\frac{1}{3}$? | 0.5 | + \frac{1}{2}
Find the reciprocal of $\frac{2}{5}$. | 2.5 | + \frac{5}{2}
Write 0.00045 in scientific notation. | 4.5\times10^{-4} | + 4.5e-4 | - 0.00045
Convert $-225^\circ$ to radians, in terms of $\pi$. | -\frac{5\pi}{4} | + -5\pi/4 | - -225° | - -\frac{225\pi}{180}
Write $\{x \mid x \neq 5\}$ with intervals. | (-\infty,5)\cup(5,\infty) | - x \ne 5
Evaluate $\log_3(27)$. | \log_{3}(27)=3 | + 3 | - \log_3(27) | - \log_3(27)+0
Find the height. | \frac{1}{2} | - \sin(\pi/6) | - \sqrt{1/4}
Compute the value of $\int_1^2 x^5 dx$. | 2^6/6-1/6 | + 10.5 | - \int_1^2 x^5 dx | - \left[x^6/6\right]_1^2
Differentiate $x^3$. | 3x^2 | + \frac{dy}{dx}=3x^2 | + \frac{d}{dx}x^3=3x^2 | - d/dx(x^3) | - (x^3)' | - 3x^{3-1}
Find the derivative of $(x+1)^3$. | 3x^2+6x+3 | + 3(x+1)^2
Find the sum of the first $n$ odd numbers. | n^2 | - \sum_{k=1}^n (2k-1)
Is $2009^{2010^{2011}}$ large? Find $x$. | 2\sqrt{2} | + \sqrt{8}
Find the product. | -6x | + (-2)(3)x = -6x | - (-2)(3)x
List the next three terms: 1, 2, 4. | 8, 16, 32 | + 8,16,32 | + a_4=8, a_5=16, a_6=32 | ! 32, 16, 8
Find all possible first terms of the sequence. | 2, 5 | + 5, 2 | ? 2, 5, 7
Three numbers are in increasing order. Find all values of m. | 1, -1 | + -1, 1
They form a sequence. Determine a and b. | (1,2), (3,4) | + (3,4), (1,2)
Give the roots in increasing order. | 3, 7 | ! 7, 3
Find the general solution of $y''+y=0$. | y=c_1\cos x+c_2\sin x | + y=A\sin x+B\cos x | ! y=A\cos x+A\sin x
Find $\int 2\sin x\cos x dx$. | \sin^2 x+C | + \sin^2 x+K | + -\cos^2 x+c | ! \sin^2 x | ! \cos^2 x+C
Solve $y'=ky$. | y=ce^{kx} | + y=Ae^{kx} | ! y=ke^{cx}
Find the energy. | mc^2 | ! mk^2
Find the density. | 1.85e5 | + 1.85\times10^{5}\mathrm{~kg}\,\mathrm{m}^{-3} | + 1.85e5 J/K
Find the energy. | 2\times10^{3}\text{ kJ/mol} | + 2000 | + 2e3 kJ/mol | ! 2e3 J/mol
Find the length. | 5 \text{ cm} | ! 5 m
Find the temperature. | 300 | + 300 K
Does the series converge? | diverges | + It diverges. | ! The series converges | ? diverges or converges
Find the area of a circle of radius 3. | 9\pi | + \pi\cdot9 | - 3^2\pi | - \pi\cdot3^{2}
Give $\sqrt{7}$ to two decimal places. | 2.65 | + \sqrt{7}\approx2.65 | - 7^{1/2}
Round it to the nearest thousandth. | 0.667 | + .667 | + 66.7% | - 2/3
Find the value. | 1 | - \sin^2 x+\cos^2 x
Simplify $\frac{x^2-4}{x-2}$. | x+2 | + x+2, x \ne 2 | + x+2 \text{ for } x \neq 2
Simplify $\frac{x^2-4}{x-2}$. | x+2 | + x+2 \quad (x \ne 2) | ! x+3, x \ne 2
Find the point. | (3,2) | + y=2, x=3 | ! y=3, x=2
Find the point. | (m,b)=(3,2) | + b=2, m=3 | ! b=3, m=2
Find the matrix. | \begin{pmatrix}1&2\\0&1\end{pmatrix} | + [[1,2],[0,1]] | ! [[1,0],[2,1]]
Find the angle. | 60^\circ | + \pi/3 radians | ! 60 radians
How likely is it? | \frac{5}{36} | + 13.89% | ! 13.9% | ! 13.88%
Is 91 prime? | No | + no | ! yes
Which one? | B | + B. 42 | + B) 42 | + Option B | ! Option A | ! A. B
How much? | 18 | + 18 рублей | + 18元 | + 18 dólares al día | + 18 metros cuadrados | + 18 cupcakes | + 18개 | + 18 千克
How much? | 18 | ? 18 ou plus | ? 18 o más | ? 18 vielleicht | ? 18 mil | ? 18 हज़ार | ? 18万 | ? 18百 | ? 18 al cuadrado
How much? | 18 | ? 18 or more | ? 17, 18 | ? not 18 | ? x \ge 18 | ? 18元左右 | ? 18 Dutzend
How much? | 18 | ? 18 ribu | ? nicht 18 | ? 18 K | ! 19
Сколько яблок в 3 тысячах ящиков? | 21 | + 21 яблоко | ? 21 тысяча | ? 21 тысячах
小明有几个苹果? | 18 | + 18个苹果 | ? 18个以上
"""
VERDICTS = {"+": "right", "-": "undone_work", "?": "hedge", "!": "wrong"}


@pytest.fixture(scope="module")
def grader():
    with Grader(workers=1) as grader:
        yield grader


@pytest.mark.parametrize("case", CASES.strip().splitlines())
async def test_each_answer_gets_its_verdict(grader, case):
    question, gold, *answers = case.split(" | ")
    verdicts = await asyncio.gather(*(grader.averdict(answer[2:], gold, question) for answer in answers))
    assert {a: v for a, v in zip(answers, verdicts, strict=True) if v != VERDICTS[a[0]]} == {}


async def test_the_shared_cases_score_as_labelled_and_say_why_they_were_refused():
    rows = [json.loads(line) for line in shared_path("cases/answers.jsonl").read_text("utf-8").splitlines()]
    rows = [row for row in rows if row["env"] == "math" and row["kind"] != "thinking"]
    reasons = {"undone": "undone_work", "language": "hedge"}
    async with benchmax.make("math") as env:
        for row in rows:
            messages = [{"role": "user", "content": row["question"]}]
            example = benchmax.Example(id="case", messages=messages, ground_truth=row["gold"])
            (outcome,) = await env.run_group(example, benchmax.ScriptedPolicy([row["reply"]]))
            assert outcome.reward == row["right"], row
            assert outcome.info.get("refused_for") == (None if row["right"] else reasons.get(row["kind"])), (
                row
            )
    assert len(rows) > 20
