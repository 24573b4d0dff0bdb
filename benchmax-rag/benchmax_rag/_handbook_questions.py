"""The kinds of question that the generated handbook answers, each in several wordings.

``{}`` stands for what the question starts from. A kind's name says where the answer is, and then which fact.
"""

WORDINGS = {
    "service.port": (
        "Which port does the {} service listen on?",
        "On what port does {} accept connections today?",
        "I need to open the firewall for {}. Which port?",
    ),
    "service.author": (
        "Who first wrote the {} service?",
        "Who is the original author of {}?",
        "Name the engineer who created {}.",
    ),
    "service.team": (
        "Which team owns the {} service?",
        "What team is responsible for {}?",
        "A bug in {} needs an owner. Which team gets it?",
    ),
    "service.vendor": (
        "Which vendor hosts the {} service?",
        "What vendor does {} run at?",
        "Name the vendor that provides hosting for {}.",
    ),
    "runbook.hours": (
        "For how many hours are backups of {} kept?",
        "How many hours pass before a backup of {} expires?",
        "How many hours is the backup retention of {}?",
    ),
    "runbook.approver": (
        "Who must approve a restore of {}?",
        "Who has to sign off before {} is restored from a backup?",
        "We lost data in {}. Who can authorise its recovery?",
    ),
    "proposal.port": (
        "Which port did the rejected proposal suggest for {}?",
        "A plan to move {} to another port was turned down. Which port was that?",
    ),
    "proposal.approver": (
        "Who would have approved restores of {} under the rejected proposal?",
        "Who was put forward, without success, as the approver of {} restores?",
    ),
    "team.lead": (
        "Who leads the team that owns the {} service?",
        "Who is the head of the team responsible for {}?",
        "A problem with {} must go to the lead of its team. Who is that?",
    ),
    "team.deputy": (
        "Who is the deputy of the team that owns {}?",
        "The lead of the team behind {} is away. Who stands in?",
    ),
    "team.pager": (
        "What number pages the team that owns the {} service out of hours?",
        "{} is down at night. What number pages its owners?",
    ),
    "team.extension": (
        "Which extension takes routine requests for the team that owns {}?",
        "I have a question about {} that is not urgent. Which extension reaches its team?",
    ),
    "vendor.office": (
        "Where is the head office of the vendor that hosts the {} service?",
        "In which city is the company that hosts {} headquartered?",
    ),
    "vendor.centre": (
        "Where is the data centre of the vendor that hosts {}?",
        "In which city does the host of {} keep its servers?",
    ),
    "vendor.manager": (
        "Who is our account manager at the vendor that hosts {}?",
        "Who is our contact at the hosting company of {}?",
    ),
    "author.service": ("Which service was first written by {}?", "What service did {} create?"),
    "author.approver": (
        "Who must approve a restore of the service that {} first wrote?",
        "{} created a service. Who signs off on restoring it?",
    ),
    "approver.port": (
        "Which port is used by the service whose restores {} approves?",
        "{} signs off on restores of one service. Which port does it listen on?",
    ),
}
