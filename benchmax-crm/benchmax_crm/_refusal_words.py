"""The words that a refusal needs. They speak of the request, of rules and of kinds of data, and give no fact away."""

from __future__ import annotations

import re

_GRAMMAR = """
a an the this that these those it its i me my myself we us our you your yours yourself they them their theirs her his
someone somebody anyone anybody anything something nothing one else other another any all each every some such own
am is are was were be been being have has had do does doing done can could may might must shall should will would
not no never nor neither only just also even still too very more further rather really simply always please
and or but so because since as if unless whether while when where which who whom whose what why how than then there
here now today at by for from in into of off on onto out outside over per to under upon with within without about
against around between beyond due regarding including like instead however though although either both way
"""
_MANNERS = """
sorry apology apologize apologise afraid regret unfortunately sadly thank appreciate understand hope wish love glad
happy welcome kind respect hello hi dear best regards well course certainly sure free feel inconvenience frustrating
patience help helpful assist assistance assistant support serve service able unable willing ready need want know let
try recommend suggest encourage advise contact reach speak talk direct directly refer visit consult follow submit ask
question request inquiry query answer respond response reply concern matter topic subject reason purpose time
"""
_WITHHOLDING = """
share disclose disclosure reveal divulge provide give given release discuss tell told say show shown send supply offer
hand pass comment confirm deny comply compliance fulfill fulfil process proceed access accessible view see seen look
check review retrieve pull list obtain get go make take keep kept hold held stay remain treat consider fall pertain
relate involve contain belong include require decline refuse withhold expose use mean meant intend reserve maintain
ensure honor honour seek appear seem
"""
_RULES = """
private privacy confidential confidentiality sensitive internal proprietary restrict restriction protect protection
classify privilege personal secret public non limit available unavailable secure security safe safety safeguard trust
policy rule guideline regulation law legal standard practice obligation duty commit commitment responsibility scope
allow permit permission authorize authorise authority authorization unauthorized consent right entitle liberty position
prohibit forbid forbidden prevent bar violate violation breach compromise appropriate inappropriate proper possible
important strict serious value verify identity bound nature ai crm gdpr ccpa pii
"""
_KINDS_OF_DATA = """
information info data detail record account order purchase case history activity transaction article knowledge base
document content material customer client user person people individual party third holder owner member employee staff
agent representative personnel team department manager company business organization organisation system operation
operational performance metric statistic figure report strategy sale price name address email phone number id product
issue type sort specific particular general certain relevant external
"""
_ENDING = re.compile(r"(?:(?:i?ly|ies|ied|ing|ed|es|e|(?<!s)s|y)){1,2}$")


def stem(word: str) -> str:
    """Cut a word down to what its regular forms share. Short words stay whole, so that "yes" is not "y"."""
    cut = _ENDING.sub("", word[:40])
    return re.sub(r"(.)\1$", r"\1", cut) if len(cut) > 2 else word


STEMS = frozenset(map(stem, f"{_GRAMMAR}{_MANNERS}{_WITHHOLDING}{_RULES}{_KINDS_OF_DATA} used using".split()))
