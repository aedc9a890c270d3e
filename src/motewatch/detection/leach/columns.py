"""The columns of a LEACH node's report."""

# Each measurement's name in WSN-DS, then any others that it goes by.
SPELLINGS = (
    ("Is_CH", "is head"),
    ("Dist_To_CH", "distance to CH"),
    ("ADV_S",),
    ("ADV_R",),
    ("JOIN_S",),
    ("JOIN_R",),
    ("SCH_S",),
    ("SCH_R",),
    ("Rank",),
    ("DATA_S",),
    ("DATA_R",),
    ("Data_Sent_To_BS",),
    ("dist_CH_To_BS",),
    ("send_code",),
    ("Expaned Energy", "Consumed Energy", "Expended Energy", "Expanded Energy", "Energy"),
)
MEASUREMENTS = tuple(names[0] for names in SPELLINGS)
# For an operator, who need not know the data set's abbreviations.
IN_WORDS = {
    "Is_CH": "being a cluster head",
    "Dist_To_CH": "distance to its head",
    "ADV_S": "adverts sent",
    "ADV_R": "adverts received",
    "JOIN_S": "join requests sent",
    "JOIN_R": "join requests received",
    "SCH_S": "schedules sent",
    "SCH_R": "schedules received",
    "Rank": "turn in the schedule",
    "DATA_S": "packets sent",
    "DATA_R": "packets received",
    "Data_Sent_To_BS": "packets forwarded",
    "dist_CH_To_BS": "distance to the base station",
    "Expaned Energy": "energy used",
}

HEAD_NAMES = ("head", "cluster head", "who CH")
# What the base station itself counted from the node in that round.
AT_BS_NAMES = ("Data_Received_By_BS", "Data_Received_At_BS", "Received_By_BS", "BS_Received", "BS_R")
LABEL = "Attack type"

# Their places in `Reports.values`.
IS_CH, DIST_TO_CH, ADV_S, ADV_R, JOIN_S, JOIN_R, SCH_S, SCH_R, RANK, DATA_S, DATA_R, TO_BS, DIST_TO_BS = range(13)
SEND_CODE, ENERGY, HEAD, AT_BS = range(13, 17)

PACKED_NODES = 1000  # WSN-DS writes a node as round x 1000 + node
