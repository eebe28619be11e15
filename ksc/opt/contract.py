from ksc.lang.ir import Body
from ksc.opt.facts import Facts


def find_contractions(body: Body, facts: Facts) -> Body:
    return body
