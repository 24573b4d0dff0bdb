"""The small, closed classes of English words that the rules know. Any other word is content."""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


NEGATIONS = _words(
    "no not non never neither nor none nothing nobody without except excluding but unlike instead rather "
    "isnt wasnt arent werent doesnt dont didnt cant cannot wont wouldnt shouldnt hasnt havent"
)
ALTERNATIVES = _words("or either maybe perhaps possibly alternatively otherwise versus vs")
# To add one of these to an answer, or to drop one, is to give another answer.
DECISIVE = (
    NEGATIONS
    | ALTERNATIVES
    | _words(
        "and more less fewer than over under above below least most plus minus negative half quarter double twice "
        "hundreds thousands millions billions dozens before after since until till prior between beyond near "
        "outside against besides other almost nearly early late pre post anti ex former vice deputy false fake "
        "wrong incorrect north south east west northern southern eastern western central upper lower new jr sr"
    )
)
# These say nothing of their own, so they can make a sentence of an answer but cannot change it.
FRAME = _words(
    "a an the it its this that these those there he she they his her their i we you your our one s "
    "is are was were be been being am has have had do does did will would can "
    "of in on at to for from by with as about around approximately roughly exactly total which who what "
    "so thus therefore indeed actually definitely clearly answer correct final result think believe found "
    "name named called known made makes take takes took come comes came located happened occurred use uses used "
    "according based says said states stated shows text passage passages document documents source sources article"
)
TITLES = _words(
    "mr mrs ms miss dr doctor prof professor sir dame lord lady king queen prince princess emperor empress pope "
    "president senator governor general admiral captain colonel saint st hms uss"
)
PEOPLE = _words(
    "who whom whose person man woman actor actress author writer poet singer composer painter artist director "
    "player president scientist physicist chemist mathematician philosopher inventor explorer politician"
)
