ALTER TABLE onceward.products
    ADD COLUMN archived boolean NOT NULL DEFAULT false,
    ADD COLUMN description text NOT NULL DEFAULT '',
    -- An encoded google.protobuf.Struct.
    ADD COLUMN extra bytea NOT NULL DEFAULT '';

-- Each is null until the order has one.
ALTER TABLE onceward.orders
    -- [{"kind", "label", "amount"}], with a number of the enum onceward.v1.AdjustmentKind.
    ADD COLUMN adjustments jsonb,
    -- An encoded onceward.v1.Address.
    ADD COLUMN shipping_address bytea,
    -- An encoded onceward.v1.Tracking.
    ADD COLUMN tracking bytea,
    ADD COLUMN pay_time timestamptz,
    ADD COLUMN fulfill_time timestamptz,
    -- [{"provider_id", "amount", "state", "create_time"}], with a number of onceward.v1.DisputeState.
    ADD COLUMN disputes jsonb,
    -- The state that the order had when it was refunded in full.
    ADD COLUMN refunded_from smallint,
    -- The last version that a server newer than 0.1.0 saved.
    ADD COLUMN saved_version bigint;

CREATE FUNCTION onceward.refuse_old_shop() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE 'only newer servers know %: upgrade this server', TG_ARGV[0];
END
$$;

-- 0.1.0 would sell an archived product.
CREATE TRIGGER refuse_old_sale AFTER UPDATE ON onceward.products FOR EACH ROW
WHEN (OLD.archived AND NEW.reserved > OLD.reserved)
EXECUTE FUNCTION onceward.refuse_old_shop('that this product is archived');

-- 0.1.0 would leave the new fields out of the order's events and receipts, drop those of its
-- refunds, and reopen an order (6 is CANCELLED) whose payment a cancellation has called off.
CREATE TRIGGER refuse_old_change AFTER UPDATE ON onceward.orders FOR EACH ROW
WHEN (
    NEW.version <> OLD.version AND NEW.saved_version IS DISTINCT FROM NEW.version AND (
        num_nonnulls(OLD.adjustments, OLD.shipping_address, OLD.tracking, OLD.disputes) > 0
        OR OLD.saved_version = OLD.version AND (OLD.refunds <> '[]' OR OLD.state = 6)
    )
)
EXECUTE FUNCTION onceward.refuse_old_shop('all of this order');

-- Lower case, whatever the database's locale: in the C locale, `lower` changes only ASCII. The
-- letters are those of the Latin, Greek, Cyrillic and Armenian scripts that Unicode pairs by case.
CREATE FUNCTION onceward.fold_case(original text) RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
BEGIN
    IF octet_length(original) = length(original) THEN
        RETURN lower(original COLLATE "C");
    END IF;
    RETURN translate(
        lower(original COLLATE "C"),
        'ÀÁÂÃÄÅÆÇÈÉÊËÌÍÎÏÐÑÒÓÔÕÖØÙÚÛÜÝÞĀĂĄĆĈĊČĎĐĒĔĖĘĚĜĞĠĢĤĦĨĪĬĮİĲĴĶĹĻĽĿŁŃŅŇŊŌŎŐŒŔŖŘŚŜŞŠŢŤŦŨŪŬŮŰŲŴ'
        'ŶŸŹŻŽƁƂƄƆƇƉƊƋƎƏƐƑƓƔƖƗƘƜƝƟƠƢƤƦƧƩƬƮƯƱƲƳƵƷƸƼǄǅǇǈǊǋǍǏǑǓǕǗǙǛǞǠǢǤǦǨǪǬǮǱǲǴǶǷǸǺǼǾȀȂȄȆȈȊȌȎȐȒȔȖȘȚȜ'
        'ȞȠȢȤȦȨȪȬȮȰȲȺȻȽȾɁɃɄɅɆɈɊɌɎΆΈΉΊΌΎΏΑΒΓΔΕΖΗΘΙΚΛΜΝΞΟΠΡΣΤΥΦΧΨΩΪΫЀЁЂЃЄЅІЇЈЉЊЋЌЍЎЏАБВГДЕЖЗИЙКЛМНО'
        'ПРСТУФХЦЧШЩЪЫЬЭЮЯѠѢѤѦѨѪѬѮѰѲѴѶѸѺѼѾҀҊҌҎҐҒҔҖҘҚҜҞҠҢҤҦҨҪҬҮҰҲҴҶҸҺҼҾӀӁӃӅӇӉӋӍӐӒӔӖӘӚӜӞӠӢӤӦӨӪӬӮӰӲӴ'
        'ӶӸӺӼӾԀԂԄԆԈԊԌԎԐԒԔԖԘԚԜԞԠԢԤԦԨԪԬԮԱԲԳԴԵԶԷԸԹԺԻԼԽԾԿՀՁՂՃՄՅՆՇՈՉՊՋՌՍՎՏՐՑՒՓՔՕՖḀḂḄḆḈḊḌḎḐḒḔḖḘḚḜḞḠḢḤḦḨ'
        'ḪḬḮḰḲḴḶḸḺḼḾṀṂṄṆṈṊṌṎṐṒṔṖṘṚṜṞṠṢṤṦṨṪṬṮṰṲṴṶṸṺṼṾẀẂẄẆẈẊẌẎẐẒẔẞẠẢẤẦẨẪẬẮẰẲẴẶẸẺẼẾỀỂỄỆỈỊỌỎỐỒỔỖỘỚỜỞỠ'
        'ỢỤỦỨỪỬỮỰỲỴỶỸỺỼỾς',
        'àáâãäåæçèéêëìíîïðñòóôõöøùúûüýþāăąćĉċčďđēĕėęěĝğġģĥħĩīĭįiĳĵķĺļľŀłńņňŋōŏőœŕŗřśŝşšţťŧũūŭůűųŵ'
        'ŷÿźżžɓƃƅɔƈɖɗƌǝəɛƒɠɣɩɨƙɯɲɵơƣƥʀƨʃƭʈưʊʋƴƶʒƹƽǆǆǉǉǌǌǎǐǒǔǖǘǚǜǟǡǣǥǧǩǫǭǯǳǳǵƕƿǹǻǽǿȁȃȅȇȉȋȍȏȑȓȕȗșțȝ'
        'ȟƞȣȥȧȩȫȭȯȱȳⱥȼƚⱦɂƀʉʌɇɉɋɍɏάέήίόύώαβγδεζηθικλμνξοπρστυφχψωϊϋѐёђѓєѕіїјљњћќѝўџабвгдежзийклмно'
        'прстуфхцчшщъыьэюяѡѣѥѧѩѫѭѯѱѳѵѷѹѻѽѿҁҋҍҏґғҕҗҙқҝҟҡңҥҧҩҫҭүұҳҵҷҹһҽҿӏӂӄӆӈӊӌӎӑӓӕӗәӛӝӟӡӣӥӧөӫӭӯӱӳӵ'
        'ӷӹӻӽӿԁԃԅԇԉԋԍԏԑԓԕԗԙԛԝԟԡԣԥԧԩԫԭԯաբգդեզէըթժիլխծկհձղճմյնշոչպջռսվտրցւփքօֆḁḃḅḇḉḋḍḏḑḓḕḗḙḛḝḟḡḣḥḧḩ'
        'ḫḭḯḱḳḵḷḹḻḽḿṁṃṅṇṉṋṍṏṑṓṕṗṙṛṝṟṡṣṥṧṩṫṭṯṱṳṵṷṹṻṽṿẁẃẅẇẉẋẍẏẑẓẕßạảấầẩẫậắằẳẵặẹẻẽếềểễệỉịọỏốồổỗộớờởỡ'
        'ợụủứừửữựỳỵỷỹỻỽỿσ'
    );
END
$$;
